from datetime import date

import polars as pl

from paynopay_training.reports.spreadsheet import write_csv, write_tables


def test_tables_are_written_as_their_rows_are_and_text_stays_text(tmp_path):
    texts = ["=1+1", " @a", "-5", "+b", "\tc", "\u00a0=d", 'a,"b"\nc', "é", "plain", None]
    table = pl.DataFrame({"=name": texts}).with_columns(
        minor=-5, flag=True, day=date(2025, 1, 2), share=pl.lit(0.1, pl.Float32), none=None
    )
    write_csv(tmp_path / "rows", table.columns, table.iter_rows())
    assert write_tables(tmp_path / "tables", [table[:3], table[:0], table[3:]]) == len(texts)
    assert (written := (tmp_path / "tables").read_bytes()) == (tmp_path / "rows").read_bytes()
    assert written.startswith(b"'=name,minor,flag,day,share,none\r\n'=1+1,-5,True,2025-01-02,")
