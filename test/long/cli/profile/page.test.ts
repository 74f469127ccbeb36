// The profile's page in Chromium.
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import { ISOLATED } from "../../../bench/isolated.js";
import { useFolder } from "../../../support/cli.js";
import { OPEN_MPI, execute } from "../../../system/clients/mpi/launch.js";
import { BUILD_MS, mpiTools, succeeds } from "../../../system/clients/mpi/support.js";
import { mpirun, profile } from "../../../system/cli/profile/support.js";
import { writeFileSync } from "node:fs";

const folder = useFolder();
const { shimOf, compile } = mpiTools(undefined!, folder);
const ARGUMENT = "</title></code><script>document.write('ran')</script>&amp;";

/** The page has no script, so this one looks at it in a frame. */
const INSPECTOR = `<meta charset="utf-8"><pre></pre><iframe src="page.html" width="1200" onload="
  const page = this.contentDocument, all = (selector) => [...page.querySelectorAll(selector)];
  document.querySelector('pre').textContent = encodeURIComponent(JSON.stringify({
    title: page.title, text: page.body.innerText, foreign: all('script, img, [onerror]').length,
    tips: all('bdi').map((name) => name.title),
    widest: all('.plot').map((plot) => Math.max(...[...plot.querySelectorAll('rect')].map((bar) => bar.getBBox().width))),
  }))"></iframe>`;

test("its plots are drawn, and names stay text", { timeout: BUILD_MS }, async () => {
  await shimOf(OPEN_MPI);
  const program = await compile(OPEN_MPI.mpicc, "calls", ["../../cli/profile/calls.c"], "-pthread");
  const command = [...mpirun(OPEN_MPI, 2), program, "overlap", "names", ARGUMENT];
  await succeeds(profile(folder, OPEN_MPI, command, ["--html", join(folder, "page.html")]));
  writeFileSync(join(folder, "inspector.html"), INSPECTOR);
  const { stdout } = await succeeds(
    execute([
      ...[...ISOLATED, "chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"],
      ...["--disable-background-networking", "--disable-component-update", `--user-data-dir=${join(folder, "user")}`],
      // In that namespace every user is root, as whom Chromium starts only so.
      "--no-sandbox",
      ...["--allow-file-access-from-files", "--dump-dom", pathToFileURL(join(folder, "inspector.html"))],
    ]),
  );
  const page = JSON.parse(decodeURIComponent(/<pre>(.*?)<\/pre>/.exec(stdout)![1]));
  const name = '"><img src=x onerror=alert(1)>\\u001b[2J\\u000a\ufffd\\%sé (2)';
  expect(page.foreign).toBe(0);
  expect(page.title).toContain(ARGUMENT);
  expect(page.text).toContain(ARGUMENT);
  expect(page.text).toContain(`Barrier\t-\t${name}\t2\t`);
  expect(page.tips).toContain(name);
  expect(page.widest.map((width: number) => width > 100)).toEqual([true, true, true, true]);
});
