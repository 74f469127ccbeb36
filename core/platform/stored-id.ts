// An agent's persistent id. It is random, because all cards ship with the same addresses and their serial numbers may
// be placeholders.
import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { OfframpError, messageOf } from "../../common/errors.js";
import { replaceFile } from "./replace-file.js";
import { decodeText } from "./text.js";

const FORMAT = 1;
const stored = z.object({ format: z.literal(FORMAT), id: z.string().min(1).max(128) });

export function storedId(stateDir: string): string {
  const file = join(stateDir, "identity.json");
  let text: string;
  try {
    if (!existsSync(file)) {
      mkdirSync(stateDir, { recursive: true });
      replaceFile(file, `${JSON.stringify({ format: FORMAT, id: randomUUID() })}\n`);
    }
    text = decodeText(readFileSync(file));
  } catch (cause) {
    const message = `cannot keep the agent's id in ${file}: ${messageOf(cause)}; set state_dir to a writable folder`;
    throw new OfframpError("INVALID_ARGUMENT", message, { cause });
  }
  try {
    return stored.parse(JSON.parse(text)).id;
  } catch (cause) {
    const message = `${file} is damaged, or newer than format ${FORMAT}; delete it to give this agent a new id`;
    throw new OfframpError("INVALID_ARGUMENT", message, { cause });
  }
}
