export async function postEntry(db, account: string, cents: number, memo: string) {
  if (!Number.isInteger(cents)) {
    throw new RangeError(`not a whole number of cents: ${cents}`);
  }
  return db.ledger.insert({ account, cents, memo, at: new Date() });
}

export async function balance(db, account: string) {
  const entries = await db.ledger.where({ account });
  return entries.reduce((sum, entry) => sum + entry.cents, 0);
}
