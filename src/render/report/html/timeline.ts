import type { History } from "../../../api/history-types.js";
import { caption, sharedPrefix } from "../../graph/shape.js";
import { escaped } from "../../markup.js";
import { number } from "../../text.js";
import { date, timeZone } from "../clock.js";
import { axisLabels, COLUMNS, type Lane, type Scale, timelineOf } from "../timeline.js";
import { scrollingCard, section, wrappable } from "./elements.js";

/**
 * Running tasks are drawn up from the baseline and queued ones down, so neither hides the other.
 */
const BASELINE = 17;
const HEIGHT = 28;
/** The least width in pixels at which timeline.css shows each set of labels. */
const AXIS_WIDTHS = { narrow: 260, wide: 640 };

export function timelineSection(history: History, now: number): string[] {
  const timeline = timelineOf(history, now);
  if (!timeline) return [];
  const { status } = history;
  const prefix = sharedPrefix(status.jobs);
  const lanes = timeline.lanes.map((lane, i) => {
    const [running, queued] = [Math.max(...lane.running), Math.max(...lane.queued)];
    const name = `<b>${wrappable(lane.job.slice(prefix.length))}</b>`;
    if (running + queued === 0)
      return `<div class="lane">${name}<small>${caption(status.jobs[i]!, status)}</small></div>`;
    const label = `${escaped(lane.job)}: at most ${running} running and ${queued} queued`;
    const peaks = `<small class="peaks">${number(running)} / ${number(queued)}</small>`;
    return `<div class="lane">${name}${chart(lane, timeline.pauses, label)}${peaks}</div>`;
  });
  const start = timeline.scale.stretches[0]![0];
  const key = [
    '<span class="dot running">running</span>',
    '<span class="dot queued">queued</span>',
    '<span class="dot failed">an attempt failed</span>',
    `From ${date(start)}, in ${timeZone(start)}.`,
    timeline.pauses.length > 0 ? "A dashed line stands for a pause." : "",
  ];
  return section(
    "Timeline",
    key.join(" "),
    scrollingCard("Timeline", [axis(timeline.scale), ...lanes]),
  );
}

function axis(scale: Scale): string {
  const labels = Object.entries(AXIS_WIDTHS).flatMap(([width, pixels]) =>
    axisLabels(scale, pixels).map(({ x, text }) => {
      const left = ((100 * x) / COLUMNS).toFixed(1);
      return `<small class="${width}" style="left:${left}%">${text}</small>`;
    }),
  );
  const peaks = '<small class="peaks">most running / queued</small>';
  return `<div class="lane axis"><b></b><div>${labels.join("")}</div>${peaks}</div>`;
}

function chart({ queued, running, failures }: Lane, pauses: number[], label: string): string {
  const paths = {
    pause: pauses.map((x) => `M${x} 0v${HEIGHT}`).join(""),
    queued: area(queued, HEIGHT - BASELINE - 2),
    running: area(running, 4 - BASELINE),
    failed: failures.map((x) => `M${Math.min(x, COLUMNS - 2)} 0v8`).join(""),
  };
  const drawn = Object.entries(paths).map(([kind, d]) => d && `<path class="${kind}" d="${d}"/>`);
  const shape = `viewBox="0 0 ${COLUMNS} ${HEIGHT}" preserveAspectRatio="none"`;
  return `<svg ${shape} role="img" aria-label="${label}">${drawn.join("")}</svg>`;
}

/** The path of a step chart whose largest count lies `reach` below the baseline. */
function area(counts: Uint32Array, reach: number): string {
  const most = Math.max(...counts);
  if (most === 0) return "";
  let path = `M0 ${BASELINE}`;
  let previous = 0;
  for (const [x, tasks] of counts.entries()) {
    // One task among thousands must still show.
    const size = tasks === 0 ? 0 : Math.max(2, Math.round((tasks / most) * Math.abs(reach)));
    if (size !== previous) path += `H${x}V${BASELINE + Math.sign(reach) * size}`;
    previous = size;
  }
  return `${path}H${COLUMNS}V${BASELINE}z`;
}
