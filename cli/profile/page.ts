// A profile as one HTML page. It has no script and loads nothing.
import { printable } from "../../core/platform/text.js";
import { type Profile, type Row, sum } from "./summary.js";
import {
  cells,
  communicatorOf,
  footnotes,
  groupBy,
  headlines,
  percent,
  reasons,
  secondsOf,
  sizeOf,
  time,
} from "./text.js";

const PAGE_ROWS = 500;
const BARS = 16;

const STYLE = `
:root { color-scheme: light dark; font: 15px/1.4 system-ui, sans-serif }
body { max-width: 76rem; margin: 2rem auto; padding: 0 1rem }
h1 { margin-bottom: 0 } h2 { font-size: 1.1rem; margin: 1.8rem 0 .5rem }
code { overflow-wrap: anywhere }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .15rem 1rem .15rem 0; text-align: left; white-space: nowrap }
.wide { overflow-x: auto } .wide tr { border-bottom: 1px solid #8884 }
.calls :is(th, td):is(:nth-child(2), :nth-child(n + 4):not(:last-child)), .figures td + td { text-align: right }
.plots { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(30rem, 100%), 1fr)); gap: 0 2.5rem }
.plot { display: grid; grid-template-columns: 13rem 1fr 4.5rem 3.5rem; gap: .2rem .6rem; align-items: center }
.plot bdi { overflow: hidden; text-overflow: ellipsis; white-space: nowrap } .plot span { text-align: right }
.plot svg { width: 100%; height: 1rem }
.gain { fill: #009e73 } .hideable { fill: #e69f00 } .rest { fill: #4c78a8 }
.key svg { width: .8rem; height: .8rem; margin: 0 .35rem 0 1.2rem } .key svg:first-child { margin-left: 0 }`;

const escape = (text: string): string => printable(text).replace(/[&<>"']/g, (mark) => `&#${mark.charCodeAt(0)};`);

const tableRow = (tag: string, row: string[]): string =>
  `<tr>${row.map((cell) => `<${tag}>${escape(cell)}</${tag}>`).join("")}</tr>`;
const table = (kind: string, rows: string[][], titles?: string[]): string =>
  `<div class="${kind}"><table>${titles ? tableRow("th", titles) : ""}${rows.map((row) => tableRow("td", row)).join("\n")}</table></div>`;

/** Time inside MPI, and the parts of it that offloading could save. */
interface Bar {
  name: string;
  seconds: number;
  gain: number;
  hideable: number;
}

function plot(title: string, bars: Bar[], runSeconds: number): string {
  const longest = Math.max(...bars.map((bar) => bar.seconds), Number.MIN_VALUE);
  const rectangle = (kind: string, seconds: number): string =>
    `<rect class="${kind}" height="100%" width="${((100 * seconds) / longest).toFixed(2)}%"/>`;
  const lines = bars.map(({ name, seconds, gain, hideable }) => {
    const parts = rectangle("rest", seconds) + rectangle("hideable", gain + hideable) + rectangle("gain", gain);
    const figures = `<span>${time(seconds)}</span><span>${percent(seconds / runSeconds)}</span>`;
    return `<bdi title="${escape(name)}">${escape(name)}</bdi><svg aria-hidden="true">${parts}</svg>${figures}`;
  });
  return `<section><h2>${title}</h2><div class="plot">${lines.join("\n")}</div></section>`;
}

const barOf = ([name, rows]: [string, Row[]]): Bar => ({
  name,
  seconds: secondsOf(rows),
  gain: sum(rows, (row) => row.gainSeconds),
  hideable: sum(rows, (row) => row.hideableSeconds),
});

function longestBars(groups: [string, Row[]][]): Bar[] {
  if (groups.length <= BARS) return groups.map(barOf);
  const rest = groups.slice(BARS - 1);
  return [...groups.slice(0, BARS - 1).map(barOf), barOf([`${rest.length} others`, rest.flatMap(([, rows]) => rows)])];
}

/** With many ranks, each bar is the mean of several consecutive ranks. */
function rankBars({ ranks }: Profile): Bar[] {
  const each = Math.ceil(ranks.length / BARS);
  return Array.from({ length: Math.ceil(ranks.length / each) }, (_, bar) => {
    const own = ranks.slice(bar * each, (bar + 1) * each);
    return {
      name: own.length === 1 ? `rank ${bar * each}` : `ranks ${bar * each} to ${bar * each + own.length - 1}`,
      seconds: sum(own, (rank) => rank.seconds - rank.computeSeconds) / own.length,
      gain: 0,
      hideable: sum(own, (rank) => rank.hideableSeconds) / own.length,
    };
  });
}

export function formatPage(profile: Profile): string {
  const { rows, seconds } = profile;
  const command = escape(profile.command.join(" "));
  const [titles, ...calls] = cells(profile, PAGE_ROWS);
  const sizes = groupBy(rows, (row) => (row.sizeFrom ? sizeOf(row) : "no data"));
  const key = (kind: string, text: string): string =>
    `<svg><rect class="${kind}" width="100%" height="100%"/></svg>${text}`;
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Profile of ${command}</title>
<style>${STYLE}</style>
<h1>MPI profile</h1>
<p><code>${command}</code></p>
${table("figures", headlines(profile))}
<p class="key">${key("gain", "estimated gain")}${key("hideable", "offloading Isend and Irecv could hide")}${key("rest", "other time inside MPI")}</p>
<div class="plots">
${plot("By call", longestBars(groupBy(rows, (row) => row.call)), seconds)}
${plot("By size", sizes.sort(([, [a]], [, [b]]) => a!.sizeFrom - b!.sizeFrom).map(barOf), seconds)}
${plot("By communicator", longestBars(groupBy(rows, (row) => (row.communicator ? communicatorOf(row) : "none"))), seconds)}
${plot("By rank", rankBars(profile), seconds)}
</div>
<h2>Why calls stay with MPI</h2>
${table("wide", reasons(profile))}
<h2>Calls</h2>
${table("wide calls", calls, titles)}
${footnotes(profile, PAGE_ROWS)
  .map((note) => `<p>${escape(note)}</p>`)
  .join("\n")}
</html>
`;
}
