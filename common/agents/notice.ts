// The datagram in which a DPU tells its host why it cannot pair. It goes to the host's network.port, over UDP.
// It has no TLS and no version, because certificates or protocol versions may be the reason for the failure.
const HEADERS = { trying: "OFRN trying\n", exited: "OFRN exited\n" };
/** Fits any link's MTU. */
const MAX_NOTICE_BYTES = 1000;

export interface Notice {
  readonly text: string;
  /** The agent refused to start. */
  readonly exited: boolean;
}

export const encodeNotice = ({ text, exited }: Notice): Buffer =>
  Buffer.from((exited ? HEADERS.exited : HEADERS.trying) + text).subarray(0, MAX_NOTICE_BYTES);

export function decodeNotice(bytes: Buffer): Notice | undefined {
  const whole = bytes.toString("utf8", 0, MAX_NOTICE_BYTES);
  const header = Object.values(HEADERS).find((each) => whole.startsWith(each));
  return header === undefined ? undefined : { text: whole.slice(header.length), exited: header === HEADERS.exited };
}
