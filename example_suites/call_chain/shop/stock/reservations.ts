import { Order } from "../api/types";
import { warnBuyers } from "../notify/mail";

const LOW_STOCK = 5;

export async function reserveStock(db, order: Order) {
  for (const line of order.lines) {
    const left = await db.stock.decrement(line.sku, line.quantity);
    if (left < LOW_STOCK) {
      await warnBuyers(db, line.sku, left);
    }
  }
}

export async function releaseStock(db, order: Order) {
  for (const line of order.lines) {
    await db.stock.increment(line.sku, line.quantity);
  }
}
