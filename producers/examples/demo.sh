#!/bin/sh
# Starts a server, quantizes a picture through it, then times one producer and four.
# Usage: demo.sh BUILD, where BUILD is the folder that holds the programs.
set -eu

build=${1:?usage: demo.sh BUILD}
pictures=$build/demo
private=$(mktemp -d)
export PIXRING_SOCKET="$private/socket"

mkfifo "$private/ready"
"$build/pixringd" --ready-fd 3 3>"$private/ready" &
server=$!
trap 'kill $server 2>/dev/null && wait $server; rm -rf "$private"' EXIT
trap 'exit 1' INT TERM
read -r _ <"$private/ready"

# A lit ball on rippling water, as a negative: inverting it gives a PNG that any viewer opens.
awk 'BEGIN {
	print "P2 640 480 255"
	for (row = 0; row < 480; row++)
		for (column = 0; column < 640; column++) {
			x = (column - 320) / 150; y = (row - 220) / 150; far = x * x + y * y
			if (far < 1)
				light = 0.4 - 0.3 * x - 0.33 * y + 0.38 * sqrt(1 - far)
			else
				light = 0.2 + row / 1100 + 0.1 * sin(14 * sqrt(far)) / sqrt(far)
			print int(255 * (light < 0 ? 1 : light > 1 ? 0 : 1 - light))
		}
}' >"$private/negative.pgm"
mkdir -p "$pictures"
"$build/pixring" invert "$private/negative.pgm" -o "$pictures/before.png"
"$build/pixring" quantize "$pictures/before.png" -o "$pictures/after.png"

printf '\nLatency: one producer, one request in flight\n'
"$build/pixring-bench" attach 0 --depth 1
printf '\nThroughput: 4 producers, pipelined\n'
"$build/pixring-bench" attach 0 --producers 4
printf '\nOpen %s, and the same in 4 grey levels, %s\n' "$pictures/before.png" "$pictures/after.png"
