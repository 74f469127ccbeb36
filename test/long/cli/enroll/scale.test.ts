// A large cluster against one CA service. The hosts are clients in this process.
import { generateKeyPairSync } from "node:crypto";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { watchDenyList } from "../../../../agent-host/deny-list-watch.js";
import { writeCredentials } from "../../../../cli/certs/authority.js";
import { requestCertificates, fetchCa } from "../../../../cli/enroll/ca-client.js";
import { lackingDenyList } from "../../../../cli/enroll/deny-list-feed.js";
import { signAs } from "../../../../cli/enroll/signatures.js";
import { parseToken } from "../../../../cli/enroll/token.js";
import { createLog } from "../../../../core/platform/log.js";
import { Tls } from "../../../../core/platform/tls/tls.js";
import { Side } from "../../../../common/api.js";
import { CertificateRequest } from "../../../../common/agents/internal.js";
import { serveCa, type Ca } from "../../../unit/cli/enroll/support.js";
import { useFolder } from "../../../support/cli.js";

const NODES = Array.from({ length: 512 }, (_, index) => `n${index}`);
const root = useFolder();
let ca: Ca;
afterAll(() => ca.stop());

async function startHost(node: string, text: string) {
  const token = parseToken(text);
  const [host, dpu] = [0, 1].map(() => generateKeyPairSync("ec", { namedCurve: "prime256v1" }));
  const [own, card] = [host, dpu].map(({ publicKey }) => ({
    certificate: "",
    newKey: publicKey.export({ type: "spki", format: "pem" }) as string,
  }));
  const asked = { node, host: own, dpus: [card], tokenId: token.id, tokenSecret: token.secret };
  const certificateRequest = CertificateRequest.encode(asked).finish();
  const signatures = [signAs("application", certificateRequest, host.privateKey)];
  const pinned = await fetchCa(token);
  const { hostCertificate } = await requestCertificates(token.address, [pinned], { certificateRequest, signatures });

  const home = join(root, node);
  mkdirSync(home);
  const paths = { ca: join(home, "ca.pem"), cert: join(home, "agent.pem"), key: join(home, "agent.key") };
  const key = host.privateKey.export({ type: "pkcs8", format: "pem" }) as string;
  writeCredentials({ ca: String(pinned), cert: hostCertificate, key }, paths);
  const tls = new Tls(paths as any, Side.HOST, join(home, "cluster-deny.txt"));
  void watchDenyList(token.address, tls, createLog("error"));
  return tls;
}

test(
  "512 hosts enrol at once, and follow the deny list across a freeze and a restart",
  { timeout: 300_000 },
  async () => {
    ca = await serveCa(join(root, "ca"));
    const token = ca.token(NODES);
    const hosts = await Promise.all(NODES.map((node) => startHost(node, token)));
    const allRefuse = (removed: number) =>
      expect
        .poll(() => hosts.slice(removed + 1).filter(({ files }) => !files.denyList.denies(hosts[removed].files)).length)
        .toBe(0);
    await expect.poll(() => lackingDenyList(ca.folder, NODES)).toEqual([]);
    expect(await ca.admin("remove", "n0")).toMatchObject({ status: 0 });
    await allRefuse(0);

    ca.signal("SIGSTOP");
    expect(await ca.admin("remove", "n1")).toMatchObject({
      status: 1,
      stderr: expect.stringContaining("n[2-511] may"),
    });
    ca.signal("SIGCONT");
    await allRefuse(1);

    await ca.stop();
    ca = await serveCa(ca.folder.path, ca.port);
    await ca.admin("remove", "n2");
    await allRefuse(2);
  },
);
