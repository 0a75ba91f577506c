#!/bin/sh
# Counts the three workloads again, and rewrites the CSV files beside this script.
#
#   data/remake.sh FOLDER
#
# The captures go into FOLDER. One that is already there is used as it is.
set -eu
data=$(dirname "$0")
results=${1:?give a folder for the captures}
jitcost() { node "$data/../driver/bin/jitcost.mjs" "$@"; }

count() {
  name=$1
  shift
  [ -e "$results/$name/report.html" ] || jitcost asm --browser firefox@157 --exact --out "$results/$name" "$@"
  jitcost report "$results/$name" --format csv > /dev/null
  grep -e '^arm,' -e '^all-jit,' "$results/$name/rates.csv" > "$data/$name.csv"
}

count speedometer --workload "${SPEEDOMETER:-speedometer3}" --subtests TodoMVC-React-Complex-DOM,TodoMVC-Vue,Editor-CodeMirror
count jetstream --workload "${JETSTREAM:-jetstream3}" --subtests Air,Babylon,ML,hash-map,richards-wasm
count octane
