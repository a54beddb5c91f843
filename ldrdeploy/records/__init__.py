"""What ldrdeploy stores: releases, results and verdicts. Every version must go on reading them."""
