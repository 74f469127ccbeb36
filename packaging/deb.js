// Makes a .deb of the npm tarball and the dependencies that this checkout has installed. It needs no network.
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, relative } from "node:path";
import { packagePath } from "../dist/proto/versions.js";

const HOME = "/usr/lib/offramp";
const NEEDRESTART = "/etc/needrestart/conf.d/offramp.conf";
const DEPENDS = ["libc6 (>= 2.35)", "libstdc++6 (>= 12)", "systemd", "procps"];
/** Which function of hooks.sh each script calls, by dpkg's first argument. */
const SCRIPTS = {
  postinst: "configure) after_install ;;",
  prerm: "remove) before_removal ;;",
  postrm: "remove) reload_units ;; purge) purge ;;",
};

const readJson = (file) => JSON.parse(fs.readFileSync(file, "utf8"));
const run = (program, ...args) => execFileSync(program, args, { encoding: "utf8", timeout: 600_000 });

function copyDependencies(home) {
  for (const [path, { dev, optional }] of Object.entries(readJson(packagePath("package-lock.json")).packages)) {
    const from = packagePath(path);
    if (path === "" || dev || (optional && !fs.existsSync(from))) continue;
    // The packages nested in this one have their own entries.
    fs.cpSync(from, join(home, path), { recursive: true, filter: (file) => file !== join(from, "node_modules") });
  }
}

function control({ version, description, author, engines }, { arch, node, kibibytes }) {
  const depends = [...DEPENDS];
  if (!node) depends.push(`nodejs (>= ${engines.node.replace(">=", "")})`);
  if (node?.libraries.includes("libatomic.so.1")) depends.push("libatomic1");
  return `Package: offramp
Version: ${version}
Architecture: ${arch}
Maintainer: ${author ?? "The Offramp authors"}
Installed-Size: ${kibibytes}
Depends: ${depends.join(", ")}
Recommends: libibverbs1, librdmacm1, ibverbs-providers, rdma-core
Section: net
Priority: optional
Description: collectives on the Arm cores of a BlueField DPU
 ${description}.
 This package has the agents of both sides, and the offramp command.${node ? `\n It includes Node.js ${node.version}.` : ""}
`;
}

/** `prebuilds` names the folder of addons to keep; `node`, if given, is bundled. Returns the file's path. */
export function buildDeb({ tarball, arch, prebuilds, node, out }) {
  const root = fs.mkdtempSync(join(tmpdir(), "offramp-deb-"));
  const home = join(root, HOME);
  const at = (path) => {
    fs.mkdirSync(dirname(join(root, path)), { recursive: true });
    return join(root, path);
  };
  const install = (from, path, mode = 0o644) => fs.writeFileSync(at(path), fs.readFileSync(from), { mode });
  const link = (target, path) => fs.symlinkSync(relative(dirname(path), target), at(path));
  try {
    fs.mkdirSync(home, { recursive: true });
    run("tar", "--extract", "--file", tarball, "--directory", home, "--strip-components=1");
    for (const folder of fs.readdirSync(join(home, "prebuilds"))) {
      if (folder !== prebuilds) fs.rmSync(join(home, "prebuilds", folder), { recursive: true });
    }
    copyDependencies(home);

    // The command runs on the Node that the package brings or depends on, whatever is first in a user's PATH.
    const main = `${HOME}/dist/cli/main.js`;
    const interpreter = node ? `${HOME}/bin/node` : "/usr/bin/node";
    fs.writeFileSync(at(main), fs.readFileSync(at(main), "utf8").replace(" exec node ", ` exec ${interpreter} `));
    link(main, "/usr/bin/offramp");
    if (node) install(node.file, interpreter, 0o755);
    if (node?.license) install(node.license, `${HOME}/bin/node.LICENSE`);

    const launcher = fs.readdirSync(join(home, "prebuilds", prebuilds)).find((file) => file.startsWith("launcher-"));
    link(`${HOME}/prebuilds/${prebuilds}/${launcher}`, "/usr/sbin/offramp-launcher");

    for (const unit of fs.readdirSync(packagePath("packaging/systemd")).filter((file) => file.startsWith("offramp-"))) {
      install(packagePath("packaging/systemd", unit), `/lib/systemd/system/${unit}`);
    }
    install(packagePath("packaging/systemd/sysusers.conf"), "/usr/lib/sysusers.d/offramp.conf");
    install(packagePath("packaging/debian/needrestart.conf"), NEEDRESTART);
    link(`${HOME}/docs`, "/usr/share/doc/offramp");
    fs.mkdirSync(at("/etc/offramp/tls"));

    const manifest = readJson(join(home, "package.json"));
    // To dpkg, only a tilde puts 1.0.0-rc.1 before 1.0.0.
    const version = manifest.version.replace("-", "~");
    const kibibytes = parseInt(run("du", "--summarize", "--apparent-size", "-k", root));
    fs.writeFileSync(at("DEBIAN/control"), control({ ...manifest, version }, { arch, node, kibibytes }));
    fs.writeFileSync(at("DEBIAN/conffiles"), `${NEEDRESTART}\n`);
    const hooks = fs.readFileSync(packagePath("packaging/hooks.sh"), "utf8");
    for (const [script, cases] of Object.entries(SCRIPTS)) {
      fs.writeFileSync(at(`DEBIAN/${script}`), `${hooks}\nset -e\ncase $1 in ${cases} esac\n`, { mode: 0o755 });
    }
    // Whatever the builder's umask was.
    run("chmod", "-R", "u=rwX,go=rX", root);
    const deb = join(out, `offramp_${version}_${arch}.deb`);
    run("dpkg-deb", "--root-owner-group", "-Zzstd", "--build", root, deb);
    return deb;
  } finally {
    fs.rmSync(root, { recursive: true });
  }
}
