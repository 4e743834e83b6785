#!/bin/sh
# Usage: enter.sh ROOT FOLDER COMMAND. It runs COMMAND in a guest: ROOT under an overlay that is
# kept in FOLDER. The caller has made the namespaces. The guest has no block devices.
set -eu
[ $$ = 1 ] || { echo "enter.sh runs only as the first process of a new PID namespace" >&2; exit 1; }
lower=$1 folder=$2 guest=$2/guest

mount -t overlay overlay -o "lowerdir=$lower,upperdir=$folder/disk,workdir=$folder/work" "$guest"
cd "$guest"
mount --bind "$folder/run" run

mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount --bind /dev/null proc/cmdline
[ ! -e proc/sysrq-trigger ] || mount --bind /dev/null proc/sysrq-trigger

mount -t tmpfs -o mode=755 tmpfs dev
cp -a /dev/null /dev/zero /dev/random /dev/urandom /dev/tty /dev/fd /dev/stdin /dev/stdout /dev/stderr dev/
mkdir -m 1777 dev/shm
touch dev/console
mount --bind "$folder/console" dev/console

# A /sys with this namespace's network devices, and the marks by which cloud-init knows EC2.
mount -t sysfs -o ro sysfs mnt
mount -t tmpfs -o mode=755 tmpfs sys
mkdir -p sys/class/net sys/devices/virtual/net sys/hypervisor sys/class/dmi/id
mount --bind mnt/class/net sys/class/net
mount --bind mnt/devices/virtual/net sys/devices/virtual/net
umount mnt
for mark in hypervisor/uuid class/dmi/id/product_uuid class/dmi/id/product_serial; do
  echo ec2e1916-9099-7caf-fd21-012345abcdef >"sys/$mark"
done
for mark in sys_vendor chassis_asset_tag product_name; do
  echo "Amazon EC2" >"sys/class/dmi/id/$mark"
done

hostname -F etc/hostname
pivot_root . mnt
cd /
hash -r
umount -l /mnt
exec setpriv --bounding-set=-sys_module,-sys_boot,-sys_time,-sys_rawio,-mknod,-dac_read_search \
  env -i PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/root sh -c "$3"
