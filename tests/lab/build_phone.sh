#!/usr/bin/env bash
# Makes a test phone in the folder given: Debian's adbd, with Android's shell and tools and no Python.
# adbd is a root shell with no authentication, so it is unpacked and never installed.
# Needs Debian 12 on x86-64, with g++-aarch64-linux-gnu.
set -euo pipefail
mkdir -p "$1/lists/partial"
cd "$1"
tools=$PWD/tools phone=$PWD/phone lib=lib/x86_64-linux-gnu

mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Codename: bookworm' | sed -n 1p)
printf "deb $mirror %s main\n" bookworm bookworm-backports >sources.list
apt=(apt-get -qq -o "Dir::Etc::sourcelist=$PWD/sources.list" -o Dir::Etc::sourceparts=-
  -o "Dir::State::lists=$PWD/lists" -o "Dir::Cache=$PWD" -o APT::Sandbox::User=root)
"${apt[@]}" update
# Under bookworm's own qemu, ONNX Runtime crashes as it loads.
"${apt[@]}" -t bookworm-backports download adb adbd android-lib{base,boringssl,cutils,log,ziparchive} \
  libprotobuf32 libusb-1.0-0 mksh toybox qemu-user
for package in *.deb; do dpkg-deb -x "$package" "$tools"; done

mkdir -p "$phone"/{bin,dev,proc,sys,"$lib",lib64,data/local/tmp}
cp "$tools/usr/sbin/adbd" "$tools/bin/toybox" "$phone/bin"
cp "$tools/bin/mksh" "$phone/bin/sh"
for tool in $("$tools/bin/toybox"); do [ -e "$phone/bin/$tool" ] || ln -s toybox "$phone/bin/$tool"; done
LD_LIBRARY_PATH=$tools/usr/$lib/android:$tools/usr/$lib ldd "$phone"/bin/{adbd,toybox,sh} |
  awk '/=>/ {print $3}' | sort -u | xargs cp -Lt "$phone/$lib"
cp -L "/$lib"/lib{dl.so.2,rt.so.1,pthread.so.0} "$phone/$lib"
cp -L /lib64/ld-linux-x86-64.so.2 "$phone/lib64"
cp -L /usr/aarch64-linux-gnu/lib/{ld-linux-aarch64.so.1,lib{c.so.6,m.so.6,dl.so.2,rt.so.1,pthread.so.0,stdc++.so.6,gcc_s.so.1}} \
  "$phone/lib"
# The kernel says x86_64, so a stand-in for getprop tells what the phone runs.
printf '#!/bin/sh\ncase $1 in *.cpu.abi) echo arm64-v8a ;; *.serialno) echo LAB1 ;; esac\n' \
  >"$phone/bin/getprop"
chmod +x "$phone/bin/getprop"
touch built
