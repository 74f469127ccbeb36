// Makes a .deb of a staged tree.
import { join } from "node:path";
import { type Output, type Staged, layOut, openToAll, put, readSource, run } from "./stage.js";

const FOLDERS = { units: "/lib/systemd/system", zsh: "/usr/share/zsh/vendor-completions" };
const NEEDRESTART = "/etc/needrestart/conf.d/offramp.conf";
const DEPENDS = ["libc6 (>= 2.34)", "libstdc++6 (>= 11)", "systemd", "procps", "iproute2"];
/** Which function of hooks.sh each script calls, by dpkg's first argument. */
const SCRIPTS = {
  postinst: "configure) after_install ;;",
  prerm: "remove) before_removal ;;",
  postrm: "remove) reload_units ;; purge) purge ;;",
};

function control({ version, arch, maintainer, summary, description, node, oldestNode }: Staged, size: number): string {
  const depends = [...DEPENDS];
  if (!node) depends.push(`nodejs (>= ${oldestNode})`);
  if (node?.libraries.includes("libatomic.so.1")) depends.push("libatomic1");
  return `Package: offramp
Version: ${version}
Architecture: ${arch}
Maintainer: ${maintainer}
Installed-Size: ${size}
Depends: ${depends.join(", ")}
Recommends: libibverbs1, librdmacm1, ibverbs-providers, rdma-core
Section: net
Priority: optional
Description: ${summary}
${description.replace(/^/gm, " ")}
`;
}

/** Returns the file's path. */
export function buildDeb(staged: Staged, { folder, compress }: Output): string {
  const tree = layOut(staged, "deb", FOLDERS);
  put(tree, NEEDRESTART, readSource("packaging/debian/needrestart.conf"));
  const kibibytes = parseInt(run("du", "--summarize", "--apparent-size", "-k", tree));
  put(tree, "DEBIAN/control", control(staged, kibibytes));
  put(tree, "DEBIAN/conffiles", `${NEEDRESTART}\n`);
  for (const [script, cases] of Object.entries(SCRIPTS)) {
    put(tree, `DEBIAN/${script}`, `${readSource("packaging/hooks.sh")}\nset -e\ncase $1 in ${cases} esac\n`, 0o755);
  }
  openToAll(tree);
  const deb = join(folder, `offramp_${staged.version}_${staged.arch}.deb`);
  run("dpkg-deb", "--root-owner-group", compress ? "-Zzstd" : "-Znone", "--build", tree, deb);
  return deb;
}
