"""Published prices and windows, from the copy that genai-prices ships."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pytest_longctx.core.chat import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, PriceContext, Provider


@dataclass(frozen=True)
class Listing:
    seller: "Provider"
    model: "ModelInfo"
    variant: "PriceContext"
    """Request fields that choose another rate."""

    def cost(self, usage: Usage) -> float | None:
        import genai_prices

        if usage.input_tokens is None:
            return None
        read, written = usage.cached_tokens or 0, usage.cache_write_tokens or 0
        counts = genai_prices.Usage(
            input_tokens=max(usage.input_tokens, read + written),
            cache_read_tokens=read,
            cache_write_tokens=written,
            output_tokens=usage.output_tokens or 0,
        )
        price = self.model.calc_price(counts, self.seller, price_context=self.variant or None)
        return float(price.total_price)


def find_listing(address: str, model: str, fields: dict[str, Any]) -> Listing | None:
    """The model as sold by whoever runs this address."""
    if not address.startswith("https://"):  # no seller is there, and the import is slow
        return None
    from genai_prices.data_snapshot import get_snapshot

    try:
        seller, info = get_snapshot().find_provider_model(model, None, None, address)
    except LookupError:
        return None
    # Some of the patterns are open-ended, and would take api.openai.com.example.org too.
    matched = re.match(seller.api_pattern, address)
    if (
        matched
        and not matched[0].endswith((".", "/"))
        and re.match(r"[\w.-]", address[matched.end() :])
    ):
        return None
    variant: Any = {name: fields[name] for name in ("service_tier", "speed") if name in fields}
    return Listing(seller, info, variant)
