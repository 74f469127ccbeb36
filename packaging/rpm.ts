// Makes an RPM of a staged tree, for RHEL 9 and its kin.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { HOME, type Output, type Staged, layOut, openToAll, readSource, run } from "./stage.js";

const FOLDERS = { units: "/usr/lib/systemd/system", zsh: "/usr/share/zsh/site-functions" };
const ARCHITECTURES = { amd64: "x86_64", arm64: "aarch64" };
/** The library versions match the limits in elf.ts. util-linux has `kill`, for the units' reload. */
const REQUIRES = ["glibc >= 2.34", "libstdc++ >= 11", "bash", "coreutils >= 8.30", "systemd", "util-linux", "iproute"];
/** rpm's first argument is how many versions will be installed once it is done. */
const SCRIPTS = {
  post: "mkdir -p /etc/offramp/tls\nafter_install",
  preun: 'if [ "$1" = 0 ]; then before_removal; fi',
  postun: 'if [ "$1" = 0 ]; then reload_units; fi',
};

const literal = (text: string): string => text.replaceAll("%", "%%");

function spec({ version, maintainer, summary, description, node, oldestNode }: Staged): string {
  const requires = [...REQUIRES];
  // Red Hat's nodejs has epoch 1, and NodeSource's has 2.
  if (!node) requires.push(`((nodejs >= 1:${oldestNode} with nodejs < 2:0) or nodejs >= 2:${oldestNode})`);
  if (node?.libraries.includes("libatomic.so.1")) requires.push("libatomic");
  const hooks = literal(readSource("packaging/hooks.sh"));
  return `Name: offramp
Version: ${version}
Release: 1
Summary: ${summary}
License: Unspecified
Packager: ${literal(maintainer)}
AutoReqProv: no
${requires.map((name) => `Requires: ${name}`).join("\n")}
Requires(post): systemd, coreutils, grep
Requires(preun): systemd, coreutils
Recommends: libibverbs, librdmacm, rdma-core
${node ? `Provides: bundled(nodejs) = ${node.version}` : ""}

%description
${literal(description)}

${Object.entries(SCRIPTS)
  .map(([name, call]) => `%${name}\n${hooks}\n${call}\n`)
  .join("\n")}
%files
%defattr(-,root,root,-)
${HOME}
/usr/bin/offramp
/usr/sbin/offramp-launcher
${FOLDERS.units}/offramp-*
/usr/lib/sysusers.d/offramp.conf
/usr/share/doc/offramp
/usr/share/man/man*/offramp*
/usr/share/bash-completion/completions/offramp
/usr/share/fish
/usr/share/zsh
# As ghosts, these keep the owner and mode that the admin gave them through an upgrade.
%ghost %dir %verify(not mode user group) /etc/offramp
%ghost %dir %verify(not mode user group) /etc/offramp/tls
`;
}

/** Returns the file's path. */
export function buildRpm(staged: Staged, { folder, compress }: Output): string {
  const tree = layOut(staged, "rpm", FOLDERS);
  openToAll(tree);
  writeFileSync(`${tree}.spec`, spec(staged));
  const arch = ARCHITECTURES[staged.arch];
  const name = `offramp-${staged.version}-1.${arch}.rpm`;
  const macros = {
    _topdir: `${tree}.work`,
    _rpmdir: literal(folder),
    _rpmfilename: name,
    _binary_payload: compress ? "w10.zstdio" : "w0.gzdio",
    // Build-id links would clash with those of any other package that has the same Node.
    _build_id_links: "none",
  };
  const defines = Object.entries(macros).flatMap(([macro, value]) => ["--define", `${macro} ${value}`]);
  run("rpmbuild", "-bb", "--quiet", "--target", `${arch}-linux`, "--buildroot", tree, ...defines, `${tree}.spec`);
  return join(folder, name);
}
