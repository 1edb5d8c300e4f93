# This project searches a narrower range of rates.
data: points.csv
trials: 3
rate: { random: 1, each: trial, from: 0.03, to: 0.1, scale: log }
final_epochs: 150
