#!/bin/bash
# A real adb server and a real adbd, which runs arm64 programs under QEMU, until standard input ends.
#
#     confined_adbd.sh FOLDER UNPACKED_ADBD ADB        FOLDER has bin/ and loopback_only.so
#
# adbd is a shell without authentication that listens on every address and on vsock. So it starts
# only in private user, network and mount namespaces, with loopback_only.c preloaded.
set -eu
[ "${4-}" = inside ] || exec unshare -Urnm bash "$0" "$@" inside
folder=$1 unpacked=$2 adb=$3 root=$1/root
ip link set lo up
mkdir -p "$folder"/{binfmt,home,root,toybox}
export HOME=$folder/home TMPDIR=$folder/home ADB_MDNS=0 ADB_EMU=0 ADB_USB=0

mount -t binfmt_misc none "$folder/binfmt"
magic='\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\xb7\x00'
mask='\xff\xff\xff\xff\xff\xff\xff\x00\xff\xff\xff\xff\xff\xff\xff\xff\xfe\xff\xff\xff'
echo ":arm64:M::$magic:$mask:/usr/bin/qemu-aarch64:F" >"$folder/binfmt/register"

mount -t tmpfs none "$root"
mkdir -p "$root"/{usr,etc,dev,proc,sys,tmp,opt/{adbd,rig},data/local/tmp}
mount -t tmpfs -o size=1m none "$root/data/local/tmp"
for name in usr etc dev proc sys; do mount --rbind "/$name" "$root/$name"; done
for name in bin lib lib64 sbin; do ln -s "usr/$name" "$root/$name"; done
mount --bind "$unpacked" "$root/opt/adbd"
mount --bind "$folder" "$root/opt/rig"
# Android's shell and tools, in place of Debian's.
mount --bind "$unpacked/bin/mksh" "$root$(realpath /usr/bin/sh)"
for name in cat chmod grep ls mkdir mv rm sha1sum tail touch uname; do
    ln -s /opt/adbd/bin/toybox "$folder/toybox/$name"
done

libraries=/opt/adbd/usr/lib/x86_64-linux-gnu
/usr/sbin/chroot "$root" env -i PATH=/opt/rig/bin:/opt/rig/toybox:/usr/bin ADBD_PORT=15555 \
    QEMU_CPU=cortex-a76 LD_LIBRARY_PATH=$libraries:$libraries/android \
    LD_PRELOAD=/opt/rig/loopback_only.so \
    /opt/adbd/usr/lib/android-sdk/platform-tools/adbd </dev/null >"$folder/adbd.log" 2>&1 &
daemon=$!
"$adb" -P 15037 nodaemon server </dev/null >"$folder/server.log" 2>&1 &
server=$!
trap 'kill $daemon $server; wait' EXIT
for _ in $(seq 300); do
    [ "$(ss -Hltn '( sport = 15555 or sport = 15037 )' | wc -l)" = 2 ] && break
    sleep 0.1
done
echo "$server"
cat >/dev/null
