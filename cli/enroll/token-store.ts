// Stores join tokens in the CA's folder. tokens/ID/token.json describes a token. tokens/ID/nodes/NAME exists for each
// node that the token admits, and is empty until that node uses it.
import { randomBytes, timingSafeEqual } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { denied } from "../../core/api/server/callers.js";
import { replaceFile } from "../../core/platform/replace-file.js";
import { quoted, readText } from "../../core/platform/text.js";
import { OfframpError, invalid } from "../../common/errors.js";
import { checkName } from "../certs/folder.js";
import { sha256, shortName } from "./token.js";

const USED = "used\n";
export const NEW_TOKEN = "make a new one with `offramp enroll token` on the CA's machine";

const TOKEN_RECORD = z.object({
  format: z.literal(1),
  secretSha256: z.string().length(64),
  expires: z.iso.datetime(),
  revoked: z.boolean(),
  settings: z.array(z.string()),
});

export type TokenRecord = z.infer<typeof TOKEN_RECORD>;

export const hasExpired = ({ expires }: TokenRecord): boolean => Date.parse(expires) <= Date.now();

export class TokenStore {
  private readonly path: string;

  constructor(caFolder: string) {
    this.path = join(caFolder, "tokens");
  }

  create(nodes: string[], expires: Date, settings: string[]): { id: string; secret: string } {
    const names = nodes.map((node) => checkName("node", shortName(node)));
    const qualified = nodes.filter((node) => node !== shortName(node));
    const last = new Map(qualified.map((node) => [shortName(node), node]));
    const twin = qualified.find((node) => last.get(shortName(node)) !== node);
    if (twin) {
      const remedy = "list a name of your choice for each, and give each host its own with --node";
      throw invalid(`${twin} and ${last.get(shortName(twin))} differ only in their domains; ${remedy}`);
    }
    const [id, secret] = [randomBytes(4).toString("hex"), randomBytes(16).toString("hex")];
    mkdirSync(join(this.path, id, "nodes"), { recursive: true, mode: 0o700 });
    for (const name of names) writeFileSync(this.fileOf(id, name), "");
    this.write(id, {
      format: 1,
      secretSha256: sha256(secret),
      expires: expires.toISOString(),
      revoked: false,
      settings,
    });
    return { id, secret };
  }

  revoke(id: string): void {
    const record = this.read(id);
    if (!record) throw invalid(`there is no token ${quoted(id)}; \`offramp enroll list\` shows their ids`);
    this.write(id, { ...record, revoked: true });
  }

  list(): { id: string; record: TokenRecord; unused: string[] }[] {
    return (existsSync(this.path) ? readdirSync(this.path) : []).flatMap((id) => {
      const record = this.read(id);
      if (!record) return [];
      return { id, record, unused: readdirSync(join(this.path, id, "nodes")).filter((node) => !this.isUsed(id, node)) };
    });
  }

  /** Throws unless the token is real, not revoked and meant for `node`. It may have expired, or been used. */
  check(id: string, secret: string, node: string): TokenRecord {
    const record = this.read(id);
    if (!record || !timingSafeEqual(Buffer.from(sha256(secret)), Buffer.from(record.secretSha256)))
      throw denied(`the token is wrong: this CA did not make it; copy it again, or ${NEW_TOKEN}`);
    if (record.revoked) throw denied(`token ${id} has been revoked; ${NEW_TOKEN}`);
    if (existsSync(this.fileOf(id, node))) return record;
    throw denied(
      `token ${id} is not for ${node}; give this node's name in the token's list with --node, or ${NEW_TOKEN}`,
    );
  }

  isUsed(id: string, node: string): boolean {
    return readFileSync(this.fileOf(id, node)).length > 0;
  }

  use(id: string, node: string): void {
    writeFileSync(this.fileOf(id, node), USED, { flush: true });
  }

  private fileOf(id: string, node: string): string {
    return join(this.path, id, "nodes", shortName(node));
  }

  private read(id: string): TokenRecord | undefined {
    const file = join(this.path, id, "token.json");
    if (!/^[\da-f]{8}$/.test(id) || !existsSync(file)) return undefined;
    try {
      return TOKEN_RECORD.parse(JSON.parse(readText(file)));
    } catch (cause) {
      throw new OfframpError("FAILED_PRECONDITION", `${file} is damaged; delete it, and ${NEW_TOKEN}`, { cause });
    }
  }

  private write(id: string, record: TokenRecord): void {
    replaceFile(join(this.path, id, "token.json"), `${JSON.stringify(record, null, 2)}\n`, { mode: 0o600 });
  }
}
