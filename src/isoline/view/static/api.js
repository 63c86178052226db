const PATIENCE_MS = 15000;
const MAX_QUERY = 65000; // server.py reads no longer request line.

/** The answer's JSON, as text. Throws an Error whose message is for the user. */
export async function ask(question, parameters) {
  const url = `api/${question}?${new URLSearchParams(parameters)}`;
  if (url.length > MAX_QUERY) throw new Error("this text is too long");
  let response, text;
  try {
    response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS) });
    text = await response.text();
  } catch {
    throw new Error("isoline does not answer");
  }
  if (!response.ok) throw new Error(text);
  return text;
}
