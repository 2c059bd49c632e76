// Statistics, traces and reports.
#pragma once
