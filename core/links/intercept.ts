import type { Frame } from "../../common/agents/internal.js";
import type { CloseInfo, Link } from "./link.js";

type Body = NonNullable<Frame["body"]>;

/** Diverts one kind of frame from a link's handler to `taker`. Both are told when the link closes. */
export function intercept<Kind extends Body["$case"]>(
  link: Link,
  kind: Kind,
  taker: { frame(body: Extract<Body, { $case: Kind }>): void; closed(closure: CloseInfo): void },
): void {
  const { handler } = link;
  link.handler = {
    frame: (frame) =>
      frame.body?.$case === kind ? taker.frame(frame.body as Extract<Body, { $case: Kind }>) : handler?.frame(frame),
    closed(closure) {
      taker.closed(closure);
      handler?.closed(closure);
    },
  };
}
