# Whole genomes, with every step of the pipeline.
genome: genome.fa
