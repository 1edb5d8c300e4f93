# An amplicon panel. Its reads come trimmed, and would all look like duplicates.
genome: genome.fa
trimming: "no"
mark_duplicates: "no"
