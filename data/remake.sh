#!/bin/sh
# Counts the dataset's workloads again, and rewrites the CSV files beside this script.
#
#   data/remake.sh FOLDER
#
# The captures go into FOLDER. One that is already there is used as it is, and may be a link to the
# results of asm --exact or of simulate.
set -eu
data=$(dirname "$0")
results=${1:?give a folder for the captures}
tables="rates gadgets windows pc-table"
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
jitcost() { node "$data/../driver/bin/jitcost.mjs" "$@"; }

# Adds the rows of the arm all-jit to a table, without those that pool the subtests.
append() {
  [ -e "$2" ] || head -n 1 "$1" > "$2"
  grep '^all-jit,' "$1" | grep -v '^all-jit,[^,]*,all,' >> "$2"
}

count() {
  name=$1
  shift
  [ -e "$results/$name/report.html" ] || jitcost asm --exact --arms all-jit --out "$results/$name" "$@"
  jitcost report "$results/$name" --format csv --out "$scratch/$name" > /dev/null
  for table in $tables; do
    if [ -e "$scratch/$name/$table.csv" ]; then
      append "$scratch/$name/$table.csv" "$scratch/$table.csv"
    else
      echo "Warning: $results/$name has no rows for $table.csv. Delete it to count it again." >&2
    fi
  done
}

count octane --browser firefox@157
count js102-x86-64 --browser spidermonkey@102
count js102-arm64 --browser spidermonkey-arm64@102
count speedometer --browser firefox@157 --workload "${SPEEDOMETER:-speedometer3}" \
  --subtests TodoMVC-React-Complex-DOM,TodoMVC-Vue,Editor-CodeMirror

for table in $tables; do
  cp "$scratch/$table.csv" "$data/$table.csv"
done
