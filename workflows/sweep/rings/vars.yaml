data: points.csv
trials: 4
