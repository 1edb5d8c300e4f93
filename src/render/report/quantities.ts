// Measured amounts, rounded for reading. The page's script uses these too, so nothing here may
// need Node.
import { formatDuration } from "../../pipeline/units.js";

/** `900M`, `2.4G` */
export function showMemory(mb: number): string {
  return mb < 1024 ? `${Math.ceil(mb)}M` : `${Number((mb / 1024).toFixed(1))}G`;
}

/** `0.4s`, `1m30s`, `2h5m` */
export function showTime(seconds: number): string {
  if (seconds < 10) return `${Number(seconds.toFixed(1))}s`;
  const unit = seconds < 3600 ? 1 : seconds < 86400 ? 60 : 3600;
  return formatDuration(Math.round(seconds / unit) * unit);
}
