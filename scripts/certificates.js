// Throwaway certificates, for the tests and the benchmark.
import { KeyObject, randomBytes, webcrypto } from "node:crypto";
import * as x509 from "@peculiar/x509";

const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const DAY_MS = 86_400_000;

/** A certificate for `hosts`, or without them a CA. It is self-signed unless it has an `issuer`. */
export async function issue(name, options = {}) {
  const {
    hosts,
    issuer,
    notBefore = new Date(Date.now() - 30 * DAY_MS),
    notAfter = new Date(Date.now() + 365 * DAY_MS),
  } = options;
  const keys = options.keys ?? (await webcrypto.subtle.generateKey(ALGORITHM, true, ["sign", "verify"]));
  const certificate = await x509.X509CertificateGenerator.create(
    {
      serialNumber: `01${randomBytes(8).toString("hex")}`,
      subject: `CN=${name}`,
      issuer: `CN=${issuer?.name ?? name}`,
      notBefore,
      notAfter,
      signingAlgorithm: ALGORITHM,
      publicKey: keys.publicKey,
      signingKey: (issuer?.keys ?? keys).privateKey,
      extensions: hosts?.length
        ? [new x509.SubjectAlternativeNameExtension(hosts.map((value) => ({ type: "dns", value })))]
        : [new x509.BasicConstraintsExtension(hosts === undefined, undefined, true)],
    },
    webcrypto,
  );
  return {
    cert: `${certificate.toString("pem")}\n`,
    key: KeyObject.from(keys.privateKey).export({ type: "pkcs8", format: "pem" }).toString(),
    fingerprint: Buffer.from(await certificate.getThumbprint("SHA-256", webcrypto)).toString("hex"),
    name,
    keys,
  };
}
