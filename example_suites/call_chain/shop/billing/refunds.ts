import { Order } from "../api/types";
import { creditCard, creditCardLegacy } from "./cards";

const USE_LEGACY_GATEWAY = false;

export async function refundOrder(db, order: Order) {
  const cents = order.lines.reduce((sum, line) => sum + line.cents * line.quantity, 0);
  if (USE_LEGACY_GATEWAY) {
    return creditCardLegacy(db, order.id, cents);
  }
  return creditCard(db, order.id, cents);
}

export async function refundOrders(db, orders: Order[]) {
  for (const order of orders) {
    await db.jobs.enqueue("refund", order.id);
  }
}
