// The samples of the pages on installing, security and configuration.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { loadConfig } from "../../../core/platform/config/config.js";
import { useLab } from "../../support/cluster.js";
import { samples, shell } from "../../support/samples.js";

const lab = useLab();
const codeOf = (language: string, page: string) => samples(language, page).map(({ code }) => code);

test("the certificate commands run", async () => {
  const printed = await shell(lab(), `${codeOf("sh", "operators/security.md")[0]} cat offramp-ca/deny.txt`);
  expect(printed).toMatch(/node16.*bob.*node04/s);
});

test("every TOML sample has only real keys, and a wrong key gets the message shown", async () => {
  const file = join(lab().folder, "sample.toml");
  for (const toml of ["operators/install.md", "operators/configuration.md", "operators/monitoring.md"].flatMap((page) =>
    codeOf("toml", page),
  )) {
    writeFileSync(file, toml);
    expect(() => loadConfig(file)).not.toThrow();
  }
  const [command, message] = codeOf("console", "operators/configuration.md")[0].split("\n");
  expect(await shell(lab(), `${command.slice(2)} 2>&1 || true`)).toContain(message);
});
