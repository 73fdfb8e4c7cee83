import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;

/** Turns a PEM bundle (first argument) into a Java trust store (second argument). */
class TrustStore {
    public static void main(String[] files) throws Exception {
        var store = KeyStore.getInstance("JKS");
        store.load(null, null);
        try (var in = new FileInputStream(files[0]); var out = new FileOutputStream(files[1])) {
            for (var each : CertificateFactory.getInstance("X.509").generateCertificates(in)) {
                store.setCertificateEntry("authority-" + store.size(), each);
            }
            store.store(out, "changeit".toCharArray());
        }
    }
}
