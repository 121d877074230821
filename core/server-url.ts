/** A server's URL in pieces. `new URL` cannot do this, since it takes only one host. */
export interface ServerUrl {
  /** The scheme and the login, up to the first host. */
  readonly start: string;
  readonly hosts: readonly string[];
  /** The path and the query. */
  readonly end: string;
}

export const ENCODE_THE_PASSWORD = 'percent-encode any # / ? @ or % in its password';

/** Returns nothing for a URL that cannot be read. No part of such a URL may be shown: any may be of the password. */
export function splitServerUrl(url: string): ServerUrl | undefined {
  const [, start, authority = '', end = ''] = /^([^:]+:\/\/(?:[^/?#]*@)?)([^/?#]*)(.*)$/s.exec(url) ?? [];
  if (!start) return undefined;
  // `user:12/34@host` would pass for a host and a port.
  const endedInPassword = !start.endsWith('@') && authority.includes(':') && /^[^=]*@/.test(end);
  const hosts = authority.split(',');
  // A URL for a socket has no host.
  const readable = hosts.every((host) => URL.canParse(start + (host || 'localhost') + end));
  return readable && !endedInPassword ? { start, hosts, end } : undefined;
}
