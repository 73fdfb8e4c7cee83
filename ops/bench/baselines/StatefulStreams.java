import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.processor.api.FixedKeyProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyProcessorContext;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/**
 * A peer for CPU: moves the same bytes as paynopay, exactly once, with no logic at all. Each event
 * changes its account in a store, and each request writes a decision that was made beforehand.
 */
public class StatefulStreams {
    static final int TYPE_AT = "{\"type\":\"".length();

    static class Accounts implements FixedKeyProcessor<String, byte[], byte[]> {
        final byte[][] decisions;
        FixedKeyProcessorContext<String, byte[]> context;
        KeyValueStore<String, byte[]> store;
        int written;

        Accounts(byte[][] decisions) {
            this.decisions = decisions;
        }

        public void init(FixedKeyProcessorContext<String, byte[]> context) {
            this.context = context;
            store = context.getStateStore("accounts");
        }

        public void process(FixedKeyRecord<String, byte[]> record) {
            byte[] event = record.value(), account = store.get(record.key());
            if (account == null) { // its first message is its year of history
                store.put(record.key(), event);
                return;
            }
            account = account.clone();
            System.arraycopy(event, event.length - 40, account, account.length - 40, 40);
            store.put(record.key(), account);
            if (event[TYPE_AT] == 'd') {
                context.forward(record.withValue(decisions[written++ % decisions.length]));
            }
        }
    }

    public static void main(String[] arguments) throws Exception {
        String name = System.getenv("PAYNOPAY_NAME");
        byte[][] decisions = Files.readAllLines(Path.of(arguments[1]))
            .stream().map(String::getBytes).toArray(byte[][]::new);
        Properties settings = new Properties();
        settings.put(StreamsConfig.APPLICATION_ID_CONFIG, name);
        settings.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, System.getenv("PAYNOPAY_KAFKA"));
        settings.put(StreamsConfig.STATE_DIR_CONFIG, arguments[0]);
        settings.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2);
        settings.put(StreamsConfig.producerPrefix("compression.type"), "lz4");
        settings.put(StreamsConfig.DEFAULT_KEY_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
        settings.put(StreamsConfig.DEFAULT_VALUE_SERDE_CLASS_CONFIG, Serdes.ByteArraySerde.class);

        StreamsBuilder builder = new StreamsBuilder();
        builder.addStateStore(Stores.keyValueStoreBuilder(
            Stores.inMemoryKeyValueStore("accounts"), Serdes.String(), Serdes.ByteArray()));
        builder.<String, byte[]>stream(name + ".events")
            .processValues(() -> new Accounts(decisions), "accounts")
            .to(name + ".decisions");
        KafkaStreams streams = new KafkaStreams(builder.build(), settings);
        streams.setStateListener((now, before) -> {
            if (now == KafkaStreams.State.RUNNING) {
                System.out.println("serving from");
            }
        });
        streams.start();
    }
}
