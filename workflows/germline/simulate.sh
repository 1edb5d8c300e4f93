#!/usr/bin/env bash
# Stands in for the sequencer. Run in a project's folder, it writes genome.fa and each file of reads
# that units.tsv names and that is missing. The reads carry the variants in planted.tsv.
set -euo pipefail
here=$(dirname "$0")
temporary=$(mktemp -d)
trap 'rm -r "$temporary"' EXIT

[[ -e genome.fa ]] || awk -f "$here/../variants/genome.awk" chr1 chr2 > genome.fa

seed=0
while IFS=$'\t' read -r sample _unit _platform fq1 fq2; do
  seed=$((seed + 1))
  [[ ! -e $fq1 ]] || continue
  awk -v sample="$sample" -f "$here/haplotypes.awk" planted.tsv genome.fa > "$temporary/donor.fa"
  wgsim -N 1500 -S "$seed" -1 100 -2 100 -d 300 -e 0.002 -r 0 \
    "$temporary/donor.fa" "$temporary/1.fq" "$temporary/2.fq" > /dev/null 2>&1
  mkdir -p "$(dirname "$fq1")"
  gzip -n < "$temporary/1.fq" > "$fq1"
  [[ -z $fq2 ]] || gzip -n < "$temporary/2.fq" > "$fq2"
done < <(tail -n +2 units.tsv)
