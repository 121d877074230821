import { parsePhoneNumberFromString, type CountryCode } from 'libphonenumber-js/max';

/** Nearly every number that Talent sends. All ten-digit numbers from 9 are valid in Russia. */
const RUSSIAN_MOBILE = /^(?:\+7|[78])?[ (-]{0,2}(9\d\d)[ )-]{0,2}(\d{3})[ -]?(\d\d)[ -]?(\d\d)$/;

/** The number in E.164, or null if it is not valid. */
export function toE164(typed: string | null | undefined, region: CountryCode): string | null {
  if (!typed) return null;
  // The library takes longer over a number than the rest of the pipeline does over its event.
  const mobile = region === 'RU' && RUSSIAN_MOBILE.exec(typed);
  if (mobile) return `+7${mobile[1]}${mobile[2]}${mobile[3]}${mobile[4]}`;
  const number = parsePhoneNumberFromString(typed.replaceAll('\0', '').trim(), region);
  return number?.isValid() ? number.number : null;
}

/** For a masked dump: valid phones stay valid, and invalid ones invalid. A cipher applied again and again gets there. */
export function phoneStandIn(typed: string, region: CountryCode, scramble: (text: string, context?: string) => string) {
  const valid = toE164(typed, region);
  // The country and the first digit stay, so that a mobile number is still one, and the search is short.
  const prefix = valid?.slice(0, parsePhoneNumberFromString(valid)!.countryCallingCode.length + 2) ?? '';
  let rest = (valid ?? typed).slice(prefix.length);
  do rest = scramble(rest, prefix);
  while (toE164(prefix + rest, region) !== (valid && prefix + rest));
  return prefix + rest;
}
