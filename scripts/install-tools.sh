#!/usr/bin/env bash
# Installs what `npm run test:system` and `npm run bench` need, on Debian or Ubuntu, as root. Does nothing twice.
set -euo pipefail
cd "$(dirname "$0")/.."

packages=(
  iproute2 iperf3 util-linux pciutils clang-format shellcheck faketime openssl
  g++ g++-aarch64-linux-gnu qemu-user
  debootstrap systemd-container git
  libibverbs-dev librdmacm-dev ibverbs-providers qemu-system-x86 busybox-static cpio kmod xz-utils
  openmpi-bin libopenmpi-dev libgloo-dev
  mpich libmpich-dev libpmi2-0-dev gfortran python3-mpi4py valgrind
  python3-grpcio protobuf-compiler python3-typeshed python3-protobuf python3-numpy mypy
  nanopb pkgconf
)
missing=()
for package in "${packages[@]}"; do
  dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
done
if ((${#missing[@]} > 0)); then
  ((EUID == 0)) || { echo "Run this as root, to install: ${missing[*]}" >&2; exit 1; }
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
fi

# Debian has none of these, so they come from conda-forge, into .tools/.
conda=(grpcurl ruff)
if ! [[ -x .tools/bin/grpcurl && -x .tools/bin/ruff ]]; then
  command -v micromamba >/dev/null || { echo "Install micromamba, to fetch from conda-forge: ${conda[*]}" >&2; exit 1; }
  micromamba create --quiet --yes --prefix "$PWD/.tools" --override-channels --channel conda-forge "${conda[@]}"
fi

scripts/fetch-kernel.sh .tools/vm

# Built on OpenBLAS, it is a fraction of the size of MKL's. Debian's mypy is too old to read its types.
pytorch=('pytorch-cpu=2.13.*=cpu_generic*' numpy mypy pip flit-core)
if ! [[ -x .tools/envs/pytorch/bin/torchrun ]]; then
  micromamba create --quiet --yes --prefix "$PWD/.tools/envs/pytorch" --override-channels --channel conda-forge "${pytorch[@]}"
fi

# Debian's MPICH cannot spawn, and has no mpi4py. It ranks below Open MPI among the alternatives, so plain mpicc stays
# Open MPI's.
if ! [[ -x .tools/envs/mpich/bin/mpicc && -x .tools/envs/mpich/bin/python ]]; then
  micromamba create --quiet --yes --prefix "$PWD/.tools/envs/mpich" --override-channels --channel conda-forge mpich=5 mpi4py numpy
fi

# Debian's Open MPI is 4.
if ! [[ -x .tools/envs/openmpi5/bin/mpicc ]]; then
  micromamba create --quiet --yes --prefix "$PWD/.tools/envs/openmpi5" --override-channels --channel conda-forge openmpi=5
fi

# Slurm is only unpacked, as installing it would start its daemons on this machine.
if ! [[ -d .tools/slurm ]]; then
  debs=$(mktemp -d)
  trap 'rm -rf "$debs"' EXIT
  (cd "$debs" && apt-get download -qq -o APT::Sandbox::User=root slurmctld slurmd slurm-client slurm-wlm-basic-plugins libmunge2 liblua5.1-0)
  for deb in "$debs"/*.deb; do dpkg --extract "$deb" "$debs/slurm"; done
  mv "$debs/slurm" .tools/slurm
fi
