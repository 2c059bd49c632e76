// Communication strategies.
#pragma once
