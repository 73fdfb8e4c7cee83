// Validates NACHA files with moov-io/ach, and prints each return that they hold.
package main

import (
	"fmt"
	"log"
	"os"

	"github.com/moov-io/ach"
)

func main() {
	for _, path := range os.Args[1:] {
		file, err := ach.ReadFile(path)
		if err == nil {
			err = file.Validate()
		}
		if err != nil {
			log.Fatalf("%s: %v", path, err)
		}
		for _, batch := range file.ReturnEntries {
			for _, entry := range batch.GetEntries() {
				fmt.Println(entry.Addenda99.OriginalTrace, entry.Addenda99.ReturnCode, entry.Amount)
			}
		}
		for _, batch := range file.IATBatches {
			for _, entry := range batch.Entries {
				if entry.Addenda99 != nil {
					fmt.Println(entry.Addenda99.OriginalTrace, entry.Addenda99.ReturnCode, entry.Amount)
				}
			}
		}
	}
}
