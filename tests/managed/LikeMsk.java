import java.util.*;
import javax.security.auth.callback.Callback;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.common.errors.SaslAuthenticationException;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.*;
import org.apache.kafka.common.security.oauthbearer.internals.secured.BasicOAuthBearerToken;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Makes Apache Kafka refuse what Amazon says that MSK Serverless refuses. */
public class LikeMsk {
    public static class Topics implements CreateTopicPolicy {
        private static final Set<String> EDITABLE = Set.of(
            "cleanup.policy", "compression.type", "max.message.bytes",
            "message.timestamp.difference.max.ms", "message.timestamp.type", "retention.bytes",
            "retention.ms");

        public void validate(RequestMetadata topic) {
            for (String key : topic.configs().keySet()) {
                // As another service, which lets a topic set this.
                boolean lenient = topic.topic().startsWith("lenient") && key.equals("min.insync.replicas");
                if (!topic.topic().startsWith("__") && !EDITABLE.contains(key) && !lenient) {
                    throw new PolicyViolationException("can't alter topic configuration " + key);
                }
            }
            if (topic.numPartitions() > 100) {
                throw new PolicyViolationException("too many partitions");
            }
        }

        public void configure(Map<String, ?> settings) {}

        public void close() {}
    }

    /** Admits a signed URL that names one key in one region. It does not check the signature. */
    public static class Tokens implements AuthenticateCallbackHandler {
        public void handle(Callback[] callbacks) {
            for (Callback callback : callbacks) {
                if (callback instanceof OAuthBearerValidatorCallback asked) {
                    String url = new String(Base64.getUrlDecoder().decode(asked.tokenValue()));
                    if (!url.contains("Action=kafka-cluster%3AConnect")
                            || !url.matches(".*Credential=WORKER%2F\\d{8}%2Feu-west-1%2F.*")) {
                        throw new SaslAuthenticationException("Access denied");
                    }
                    long now = System.currentTimeMillis();
                    asked.token(new BasicOAuthBearerToken(
                        asked.tokenValue(), Set.of(), now + 900_000, "worker", now));
                }
            }
        }

        public void configure(Map<String, ?> settings, String mechanism, List<AppConfigurationEntry> jaas) {}

        public void close() {}
    }
}
