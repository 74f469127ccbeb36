#!/usr/bin/env bash
# Unpacks Debian 13's arm64 Node.js and its libraries into a folder, for qemu-user to run. Installs nothing.
set -euo pipefail
[[ -d $1 ]] && exit
mkdir -p "$(dirname "$1")"
target=$(realpath "$1")
work=$(mktemp -d "$target.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"

mkdir -p lists/partial archives/partial root
touch status
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian trixie main" >sources.list
apt=(
  apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)" -o Debug::NoLocking=1
  -o Dir::Cache="$work" -o Dir::State::Lists="$work/lists" -o Dir::State::status="$work/status"
  -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts=-
)
"${apt[@]}" update
"${apt[@]}" install --download-only --no-install-recommends nodejs
for deb in archives/*.deb; do dpkg-deb --extract "$deb" root; done
ln -s usr/lib root/lib
mv root "$target"
