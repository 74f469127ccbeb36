#!/usr/bin/env bash
# Installs what `npm run test:system` and `npm run bench` need, on Debian or Ubuntu, as root. Does nothing twice.
# Its arguments are further packages.
set -euo pipefail
cd "$(dirname "$0")/.."

packages=(
  iproute2 iperf3 util-linux pciutils clang-format shellcheck faketime openssl
  g++ g++-aarch64-linux-gnu qemu-user
  mmdebstrap systemd-container git rpm mandoc
  libibverbs-dev librdmacm-dev ibverbs-providers qemu-system-x86 busybox-static cpio kmod xz-utils
  openmpi-bin libopenmpi-dev libgloo-dev
  mpich libmpich-dev libpmi2-0-dev gfortran python3-mpi4py valgrind
  python3-grpcio protobuf-compiler python3-typeshed python3-protobuf python3-numpy mypy
  golang-go protoc-gen-go protoc-gen-go-grpc golang-google-grpc-dev golang-github-golang-protobuf-1-5-dev
  libgrpc++-dev protobuf-compiler-grpc
  nanopb pkgconf environment-modules libfftw3-dev
  "$@"
)
[[ $(uname -m) == x86_64 ]] && packages+=(libc6-i386)
missing=()
for package in "${packages[@]}"; do
  dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
done
((${#missing[@]} == 0 || EUID == 0)) || { echo "Run this as root, to install: ${missing[*]}" >&2; exit 1; }

from_debian() {
  ((${#missing[@]} > 0)) || return 0
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Takes a prefix, the program that shows it to be installed, and its packages.
from_conda() {
  [[ -x .tools/$1/bin/$2 ]] && return
  command -v micromamba >/dev/null || { echo "Install micromamba, to fetch from conda-forge: ${*:3}" >&2; exit 1; }
  micromamba create --quiet --yes --prefix "$(realpath -m ".tools/$1")" --override-channels --channel conda-forge "${@:3}"
}

# .tools links to the user's cache, so that clones with the same scripts share it.
if ! [[ -e .tools ]]; then
  digest=$(cat scripts/install-tools.sh scripts/fetch-kernel.sh | sha256sum | cut -c1-8)
  cache=${XDG_CACHE_HOME:-$HOME/.cache}/offramp-tests/tools-$digest
  mkdir -p "$(dirname "$cache")"
  exec {lock}>"$cache.lock"
  flock "$lock"
  [[ -e $cache/complete ]] || rm -rf "$cache"
  mkdir -p "$cache"
  ln -sfn "$cache" .tools
fi

from_debian &
debian=$!
# Debian has neither.
from_conda . ruff grpcurl ruff
# Built on OpenBLAS, it is a fraction of the size of MKL's. Debian's mypy is too old to read its types.
from_conda envs/pytorch torchrun 'pytorch-cpu=2.13.*=cpu_generic*' numpy mypy pip flit-core
# Debian's MPICH cannot spawn, and has no mpi4py. It ranks below Open MPI among the alternatives, so plain mpicc stays
# Open MPI's.
from_conda envs/mpich python mpich=5 mpi4py numpy
# Debian's Open MPI is 4.
from_conda envs/openmpi5 mpicc openmpi=5
wait "$debian"

scripts/fetch-kernel.sh .tools/vm

# Takes a folder and its packages. They are only unpacked, as installing them would start daemons on this machine.
unpack() (
  [[ -d .tools/$1 ]] && return
  debs=$(mktemp -d)
  trap 'rm -rf "$debs"' EXIT
  (cd "$debs" && apt-get download -qq -o APT::Sandbox::User=root "${@:2}")
  for deb in "$debs"/*.deb; do dpkg --extract "$deb" "$debs/$1"; done
  mv "$debs/$1" ".tools/$1"
)
unpack slurm slurmctld slurmd slurm-client slurm-wlm-basic-plugins libmunge2 liblua5.1-0
unpack prometheus prometheus

touch .tools/complete
