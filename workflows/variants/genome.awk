# Prints a random FASTA genome with a 3,000-base chromosome for each argument, one line each.
BEGIN {
  state = 1
  for (c = 1; c < ARGC; c++) {
    print ">" ARGV[c]
    for (i = 0; i < 3000; i++) {
      state = state * 48271 % 2147483647 # not rand(), which differs from one awk to the next
      printf "%s", substr("ACGT", int(state / 536870912) + 1, 1)
    }
    print ""
  }
}
