import java.io.FileInputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.cert.CertificateFactory;
import java.security.cert.X509Certificate;
import java.util.Date;
import java.util.List;
import org.bouncycastle.cms.SignerInformationVerifier;
import org.bouncycastle.cms.jcajce.JcaSimpleSignerInfoVerifierBuilder;
import org.bouncycastle.operator.jcajce.JcaDigestCalculatorProviderBuilder;
import org.bouncycastle.tsp.ers.ERSByteData;
import org.bouncycastle.tsp.ers.ERSEvidenceRecord;
import org.bouncycastle.tsp.ers.ERSException;

/** Has Bouncy Castle check each NAME.ers in some folders against NAME.jws. Arguments: certificate, count, folders. */
public class CheckRecords {
    public static void main(String[] args) throws Exception {
        var certificate = (X509Certificate) CertificateFactory.getInstance("X.509").generateCertificate(new FileInputStream(args[0]));
        SignerInformationVerifier authority = new JcaSimpleSignerInfoVerifierBuilder().build(certificate);
        for (int i = 2; i < args.length; i++) {
            check(authority, Path.of(args[i]), Integer.parseInt(args[1]));
        }
    }

    static void check(SignerInformationVerifier authority, Path folder, int count) throws Exception {
        List<Path> records = Files.list(folder).filter(path -> path.toString().endsWith(".ers")).toList();
        if (records.size() != count) {
            throw new AssertionError("found " + records.size() + " records, not " + count);
        }
        for (Path path : records) {
            var record = new ERSEvidenceRecord(Files.readAllBytes(path), new JcaDigestCalculatorProviderBuilder().build());
            byte[] manifest = Files.readAllBytes(Path.of(path.toString().replaceFirst("\\.ers$", ".jws")));
            record.validate(authority);
            record.validatePresent(new ERSByteData(manifest), new Date());
            manifest[0] ^= 1;
            try {
                record.validatePresent(new ERSByteData(manifest), new Date());
                throw new AssertionError(path + " also covers an altered manifest");
            } catch (ERSException expected) {
                // The check can fail, so its passing means something.
            }
        }
        System.out.println("Bouncy Castle accepts each record of the batch " + folder.getFileName());
    }
}
