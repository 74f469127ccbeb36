const DAY_MS = 86_400_000;
const WARNING_DAYS = 30;

export const dayOf = (ms: number): string => new Date(ms).toISOString().slice(0, 10);

export const expiresSoon = (expiresMs: number): boolean => expiresMs - Date.now() <= WARNING_DAYS * DAY_MS;

/** A warning about an agent's certificate, if it expires soon. `expiresMs` is 0 if the agent did not report it. */
export function expiryWarning(expiresMs: number): string | undefined {
  if (expiresMs === 0 || !expiresSoon(expiresMs)) return undefined;
  const days = Math.ceil((expiresMs - Date.now()) / DAY_MS);
  const when = `${days > 0 ? `expires within ${days} day${days === 1 ? "" : "s"},` : "expired"} on ${dayOf(expiresMs)}`;
  return `the certificate ${when}; run \`offramp enroll renew\` on the host`;
}
