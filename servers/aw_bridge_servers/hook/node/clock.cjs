// The clock of a replay, which starts at the recorded time and then runs. `python/clock.py` is its twin.
"use strict";

const { link, around, stack } = require("./link.cjs");

// The libraries that sign requests. A provider refuses a signature with an old time.
const NEED_THE_TRUE_TIME =
  /node_modules[\\/](@smithy|@aws-sdk|@azure|google-auth-library|gtoken|jsonwebtoken|jose)[\\/]/;
const trueNow = Date.now;
const shift = Math.round(link.clock.shift * 1000);
const now = () => trueNow() + (NEED_THE_TRUE_TIME.test(stack(5)) ? 0 : shift);

if (link.clock.zone) process.env.TZ ??= link.clock.zone;

Date.now = now;
globalThis.Date = Date.prototype.constructor = new Proxy(Date, {
  construct: (original, args, kind) => Reflect.construct(original, args.length ? args : [now()], kind),
  apply: (original) => String(new original(now())),
});

// With no date, these show the present.
const formats = Intl.DateTimeFormat.prototype;
const formatOf = Object.getOwnPropertyDescriptor(formats, "format").get;
Object.defineProperty(formats, "format", {
  get() {
    const format = formatOf.call(this);
    return (date = now()) => format(date);
  },
});
around(formats, "formatToParts", (format, date = now()) => format(date));

if (globalThis.Temporal) {
  const { Now, Instant } = Temporal;
  Now.instant = () => Instant.fromEpochMilliseconds(now());
  Now.zonedDateTimeISO = (zone = Now.timeZoneId()) => Now.instant().toZonedDateTimeISO(zone);
  for (const kind of ["DateTime", "Date", "Time"]) {
    Now[`plain${kind}ISO`] = (zone) => Now.zonedDateTimeISO(zone)[`toPlain${kind}`]();
  }
}
