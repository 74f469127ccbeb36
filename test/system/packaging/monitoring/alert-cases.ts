// For each alert, what a healthy host's series become so that it fires. A sample stands for a minute.
const HOST = 'job="offramp",instance="n1:9464"';
const DPU = `${HOST},dpu="bf1",dpu_id="0a1b2c3d"`;
const [MINUTES, DAY] = [420, 86_400];

export const LAST_MINUTE = MINUTES;
const steady = (value: number) => `${value}+0x${MINUTES}`;
const rising = (step: number) => `0+${step}x${MINUTES}`;
/** Has the second value for the last few minutes only. */
const lately = (before: number, after: number, minutes: number) =>
  `${before}+0x${MINUTES - minutes} ${after}+0x${minutes - 1}`;

const failed = (result: string) => `offramp_failed_calls_total{${HOST},result="${result}"}`;
const calls = (result: string) => `offramp_calls_total{${HOST},collective="allreduce",result="${result}"}`;
const ofDpu = (name: string, labels = "") => `offramp_dpu_${name}{${DPU}${labels}}`;

/** Close to each threshold, on the good side. */
export const HEALTHY: Record<string, string> = {
  [`up{${HOST}}`]: steady(1),
  ['up{job="another",instance="n1:9100"}']: steady(0),
  [`offramp_agent_info{${HOST},side="host",version="1.0.0"}`]: steady(1),
  [`offramp_dpus_missing{${HOST}}`]: steady(0),
  [`offramp_certificate_expiry_timestamp_seconds{${HOST}}`]: steady(22 * DAY),
  [calls("ok")]: rising(100),
  [calls("PEER_LOST")]: rising(10),
  [failed("PEER_LOST")]: rising(10),
  [failed("INVALID_ARGUMENT")]: rising(50),
  [failed("INTERNAL")]: steady(0),
  [ofDpu("info", ',version="1.0.0"')]: steady(1),
  [ofDpu("state", ',state="paired"')]: steady(1),
  [ofDpu("state", ',state="degraded"')]: steady(0),
  [ofDpu("data_link_info", ',link="tcp",port="data"')]: steady(1),
  [ofDpu("fabric_on_oob")]: steady(0),
  [ofDpu("certificate_expiry_timestamp_seconds")]: steady(22 * DAY),
  [ofDpu("memory_bytes")]: steady(100),
  [ofDpu("memory_available_bytes")]: steady(6),
  [ofDpu("staging_bytes")]: steady(89),
  [ofDpu("staging_limit_bytes")]: steady(100),
  [ofDpu("pool_up")]: steady(1),
  [ofDpu("pool_used_bytes")]: steady(89),
  [ofDpu("pool_free_bytes")]: steady(11),
};

/** Each must raise its alert alone. */
export const FAULTS: [alert: string, series: Record<string, string>][] = [
  ["OfframpAgentDown", { [`up{${HOST}}`]: lately(1, 0, 7) }],
  ["OfframpDpuUnpaired", { [`offramp_dpus_missing{${HOST}}`]: lately(0, 1, 12) }],
  ["OfframpDpuDegraded", { [ofDpu("state", ',state="degraded"')]: lately(0, 1, 12) }],
  ...["tmfifo", "oob"].map((port): (typeof FAULTS)[0] => [
    "OfframpSlowDataLink",
    { [ofDpu("data_link_info", `,link="tcp",port="${port}"`)]: steady(1) },
  ]),
  ["OfframpSlowFabric", { [ofDpu("fabric_on_oob")]: steady(1) }],
  ["OfframpCertificateExpiring", { [`offramp_certificate_expiry_timestamp_seconds{${HOST}}`]: steady(20 * DAY) }],
  ["OfframpCertificateExpiring", { [ofDpu("certificate_expiry_timestamp_seconds")]: steady(1) }],
  ["OfframpVersionSkew", { [ofDpu("info", ',version="1.1.0"')]: steady(1) }],
  ["OfframpCallsFailing", { [calls("PEER_LOST")]: rising(12), [failed("PEER_LOST")]: rising(12) }],
  ["OfframpInternalError", { [failed("INTERNAL")]: lately(0, 1, 2) }],
  ["OfframpDpuMemoryLow", { [ofDpu("memory_available_bytes")]: steady(4) }],
  ["OfframpStagingNearlyFull", { [ofDpu("staging_bytes")]: steady(91) }],
  ["OfframpPoolNearlyFull", { [ofDpu("pool_free_bytes")]: steady(9) }],
  ["OfframpPoolDown", { [ofDpu("pool_up")]: steady(0) }],
];

/** What happens to a healthy cluster, and must raise nothing. */
export const HARMLESS: Record<string, Record<string, string>> = {
  "nothing is wrong": {},
  "an agent restarts": { [`up{${HOST}}`]: lately(1, 0, 3) },
  "a card reboots": { [`offramp_dpus_missing{${HOST}}`]: lately(0, 1, 8) },
  "an upgrade is under way": { [ofDpu("info", ',version="1.1.0"')]: "_x300 1+0x120" },
  "the only job crashes": {
    [calls("ok")]: steady(5),
    [calls("PEER_LOST")]: lately(0, 64, 14),
    [failed("PEER_LOST")]: lately(0, 64, 14),
  },
};
