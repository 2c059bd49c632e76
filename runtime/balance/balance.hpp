// Load balancing.
#pragma once
