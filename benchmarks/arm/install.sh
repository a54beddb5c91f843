#!/bin/bash
# Installs what `python -m benchmarks.arm` needs into one folder, without root.
# It runs on Debian 12 or later on x86-64, and uses micromamba and pip.
set -euo pipefail
folder=${LDRDEPLOY_ARM_TOOLS:-$HOME/.cache/ldrdeploy-arm-tools}
mkdir -p "$folder"
cd "$folder"

# Debian 12's QEMU has no Cortex-A55, and its LLVM has no model of the Neoverse cores.
micromamba create -qy -p "$PWD/programs" -c conda-forge qemu-execve-aarch64=10.2 llvm-tools=22

# driver.c calls this version's C interface.
python3 -m pip install -q --upgrade --target litert --no-deps --only-binary :all: \
    --python-version 3.11 --platform manylinux_2_27_aarch64 ai-edge-litert==2.5.1

apt-get -qq download {libc6,libgcc-s1,libstdc++6}-arm64-cross
for package in *.deb; do
    dpkg -x "$package" system
    rm "$package"
done
