#!/usr/bin/env bash
# Unpacks Debian's kernel, and the modules that Soft-RoCE needs, into a folder, for QEMU to boot. Installs nothing.
set -euo pipefail
[[ -d $1 ]] && exit
mkdir -p "$(dirname "$1")"
target=$(realpath "$1")
work=$(mktemp -d "$target.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"

apt-get download -qq -o APT::Sandbox::User="$(id -un)" \
  "$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ && !seen++ { print $2 }')"
dpkg-deb --extract ./*.deb .
[[ -d lib ]] || ln -s usr/lib lib
version=$(ls lib/modules)
depmod --basedir . "$version"

# Numbered in the order in which they must load.
mkdir -p vm/modules
count=10
modprobe --dirname . --set-version "$version" --all --show-depends \
  virtio_pci 9pnet_virtio 9p overlay dummy crc32_generic rdma_rxe rdma_ucm |
  awk '$1 == "insmod" && !seen[$2]++ { print $2 }' |
  while read -r module; do
    count=$((count + 1))
    xz --decompress --stdout --force "$module" >"vm/modules/$count-$(basename "$module" .xz)"
  done

# An emulated processor takes seconds to decompress a kernel. The image's header says where its payload is.
image=boot/vmlinuz-$version
field() { od --address-radix=n --skip-bytes="$1" --read-bytes="$2" --format="u$2" "$image"; }
tail --bytes=+$((($(field 497 1) + 1) * 512 + $(field 584 4) + 1)) "$image" >payload.xz
xz --decompress --single-stream --stdout payload.xz >vm/vmlinux
mv vm "$target"
