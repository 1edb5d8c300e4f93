# awk -v sample=S1 -f plant.awk planted.tsv ref.fa: prints the genome with that sample's bases changed.
NR == FNR { if ($1 == sample) positions[$2] = positions[$2] " " $3; next }
/^>/ { chromosome = substr($1, 2); print; next }
{
  for (i = split(positions[chromosome], at, " "); i > 0; i--) {
    changed = substr("CGTA", index("ACGT", substr($0, at[i], 1)), 1)
    $0 = substr($0, 1, at[i] - 1) changed substr($0, at[i] + 1)
  }
  print
}
