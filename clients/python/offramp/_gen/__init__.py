"""Generated from common/calls/*.toml by `npm run generate`. Do not edit."""
