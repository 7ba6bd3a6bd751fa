// Follows the end of a trial's output.

import type { LogPiece } from "../api_types";

export const MOST_CHARACTERS = 256 * 1024;

/**
 * Returns `held` with what has been printed since, as one piece. Its `start` is above 0 if the
 * beginning is missing. Without an offset, `read` gives the end of the log.
 */
export async function followLog(
  held: LogPiece | undefined,
  read: (offset?: number) => Promise<LogPiece>,
): Promise<LogPiece> {
  if (!held) return read();
  const piece = await read(held.end);
  // A new attempt has begun, or it prints faster than anyone reads.
  if (piece.attempt !== held.attempt || piece.more) return read();
  const text = held.text + piece.text;
  if (text.length <= MOST_CHARACTERS) return { ...piece, text, start: held.start };
  const end = text.slice(-MOST_CHARACTERS);
  return { ...piece, text: end.slice(end.slice(0, -1).indexOf("\n") + 1), start: 1 };
}
