// Round values at which to label an axis. Each function gives about `count`, from `min` to `max`.

function multiples(min: number, max: number, step: number): number[] {
  const first = Math.ceil(min / step - 1e-9);
  const length = Math.floor(max / step + 1e-9) - first + 1;
  return Array.from({ length }, (_, i) => Number(((first + i) * step).toPrecision(14)) + 0);
}

export function linearTicks(min: number, max: number, count: number, leastStep = 0): number[] {
  const rough = (max - min) / count;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].find((factor) => factor * unit * 1.3 >= rough)! * unit;
  return multiples(min, max, Math.max(step, leastStep));
}

export function logTicks(min: number, max: number, count: number): number[] {
  const [low, high] = [Math.log10(min), Math.log10(max)];
  if (high - low < 0.7) return linearTicks(min, max, Math.max(2, count - 1));
  const perDecade = count / (high - low);
  const factors =
    perDecade >= 2.8 || high - low < 1.2 ? [1, 2, 5] : perDecade >= 1.8 ? [1, 3] : [1];
  const stride = Math.ceil(1 / (perDecade * 1.3));
  return multiples(Math.floor(low), high, stride)
    .flatMap((power) => factors.map((factor) => Number(`${factor}e${power}`)))
    .filter((value) => value / min >= 1 - 1e-9 && value / max <= 1 + 1e-9);
}

const TIME_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200];
const DAY = 86400;

/** For seconds. */
export function timeTicks(min: number, max: number, count: number): number[] {
  const rough = (max - min) / count;
  if (rough < 0.5) return linearTicks(min, max, count);
  const step = TIME_STEPS.find((seconds) => seconds >= rough) ?? Math.ceil(rough / DAY) * DAY;
  return multiples(min, max, step);
}
