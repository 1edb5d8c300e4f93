# awk -v sample=NAME -f haplotypes.awk planted.tsv genome.fa: prints both of that sample's copies of
# each contig. A contig is on one line, and a sample's variants are listed from left to right.
NR == FNR { if ($1 == sample) variants[++count] = $0; next }
/^>/ { contig = substr($1, 2); next }
{
  for (copy = 1; copy <= 2; copy++) {
    bases = $0
    # An indel moves the bases to its right, so the variants there go in first.
    for (i = count; i > 0; i--) {
      split(variants[i], cell, "\t")
      position = cell[3]; ref = cell[4]; alt = cell[5]
      split(cell[6], alleles, "/")
      if (cell[2] == contig && alleles[copy] == 1)
        bases = substr(bases, 1, position - 1) alt substr(bases, position + length(ref))
    }
    print ">" contig "_" copy
    print bases
  }
}
